import json

from django.core.exceptions import ObjectDoesNotExist
from django.http import HttpRequest, JsonResponse
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from shop import services
from shop.models import Refused


class ErrorMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> JsonResponse | None:
        if isinstance(error, Refused):
            return JsonResponse({"error": str(error)}, status=409)
        if isinstance(error, ObjectDoesNotExist):
            return JsonResponse({"error": "not found"}, status=404)
        return None


@require_POST
def orders(request: HttpRequest) -> JsonResponse:
    body = json.loads(request.body)
    order = services.place_order(body["key"], body["account"], body["product"], body["quantity"])
    return JsonResponse({"id": order.pk, "total": order.total}, status=201)


@require_POST
def transfers(request: HttpRequest) -> JsonResponse:
    body = json.loads(request.body)
    record = services.transfer(body["key"], body["source"], body["target"], body["amount"])
    return JsonResponse({"id": record.pk, "amount": record.amount}, status=201)


@require_http_methods(["PUT"])
def account_name(request: HttpRequest, account_id: int) -> JsonResponse:
    name = json.loads(request.body)["name"]
    services.rename_account(account_id, name)
    return JsonResponse({"name": name})


@require_GET
def account(request: HttpRequest, account_id: int) -> JsonResponse:
    found = services.find_account(account_id)
    return JsonResponse({"name": found.name, "balance": found.balance})

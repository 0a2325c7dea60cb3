from django.urls import path

from shop import views

urlpatterns = [
    path("orders", views.orders),
    path("transfers", views.transfers),
    path("accounts/<int:account_id>", views.account),
    path("accounts/<int:account_id>/name", views.account_name),
]

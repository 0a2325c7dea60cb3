"""Creates the tables, and a project with two members and two bills."""

from ihatemoney.run import create_app

client = create_app("settings").test_client()


def create(path: str, **fields: object) -> None:
    response = client.post(f"/api/projects{path}", json=fields, auth=("flat", "example"))
    assert response.status_code == 201, response.text


create("", id="flat", name="Flat", password="example", contact_email="alice@example.com")
for name in ["Alice", "Bob"]:
    create("/flat/members", name=name)
for what, amount in [("Rent", 900), ("Cinema", 24)]:
    create("/flat/bills", date="2026-01-15", what=what, amount=amount, payer=1, payed_for=[1, 2])

from django.db import models


class Customer(models.Model):
    user = models.OneToOneField("auth.User", models.PROTECT)
    points = models.PositiveIntegerField(default=0)
    credit = models.PositiveIntegerField(default=0)
    is_subscribed = models.BooleanField(default=False)


class Address(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    city = models.TextField()
    is_default = models.BooleanField(default=False)


class Product(models.Model):
    name = models.TextField()
    price = models.PositiveIntegerField()
    stock = models.PositiveIntegerField()
    is_listed = models.BooleanField(default=True)


class Restock(models.Model):
    product = models.ForeignKey(Product, models.PROTECT)
    quantity = models.PositiveIntegerField()
    is_received = models.BooleanField(default=False)


class Review(models.Model):
    product = models.ForeignKey(Product, models.CASCADE)
    stars = models.PositiveIntegerField()
    reply = models.TextField(default="")


class CartItem(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    product = models.ForeignKey(Product, models.CASCADE)
    quantity = models.PositiveIntegerField()


class Coupon(models.Model):
    code = models.TextField(unique=True)
    amount = models.PositiveIntegerField()
    uses_left = models.PositiveIntegerField()


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.PROTECT)
    total = models.PositiveIntegerField()
    status = models.TextField(default="new")
    note = models.TextField(default="")
    tracking = models.TextField(default="")


class Line(models.Model):
    order = models.ForeignKey(Order, models.CASCADE)
    product = models.ForeignKey(Product, models.PROTECT)
    quantity = models.PositiveIntegerField()


class Payment(models.Model):
    order = models.OneToOneField(Order, models.PROTECT)
    amount = models.PositiveIntegerField()
    is_refunded = models.BooleanField(default=False)


class Ticket(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    priority = models.PositiveIntegerField(default=0)
    is_open = models.BooleanField(default=True)


class Message(models.Model):
    ticket = models.ForeignKey(Ticket, models.CASCADE)
    text = models.TextField()

from django.db import models


class Refused(Exception):
    """The shop cannot do what was asked, and has changed nothing."""


class Account(models.Model):
    name = models.TextField()
    balance = models.IntegerField()


class Product(models.Model):
    name = models.TextField()
    price = models.IntegerField()
    stock = models.IntegerField()


class Order(models.Model):
    request_key = models.TextField(null=True, unique=True)
    account = models.ForeignKey(Account, models.PROTECT)
    product = models.ForeignKey(Product, models.PROTECT)
    quantity = models.PositiveIntegerField()
    total = models.IntegerField()


class Transfer(models.Model):
    request_key = models.TextField(null=True, unique=True)
    source = models.ForeignKey(Account, models.PROTECT, related_name="sent")
    target = models.ForeignKey(Account, models.PROTECT, related_name="received")
    amount = models.PositiveIntegerField()

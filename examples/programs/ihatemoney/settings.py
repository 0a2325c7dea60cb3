import os

SQLALCHEMY_DATABASE_URI = os.environ["DATABASE_URL"]
SECRET_KEY = "only-an-example"
MAIL_SUPPRESS_SEND = True

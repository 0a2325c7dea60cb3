import dj_database_url

DATABASES = {"default": dj_database_url.config()}
INSTALLED_APPS = ["django_q"]
SECRET_KEY = "only-an-example"
# A task may take 2 s, and is delivered again if it is not acknowledged within 4 s.
Q_CLUSTER = {"orm": "default", "workers": 1, "timeout": 2, "retry": 4}

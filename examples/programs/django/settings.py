import dj_database_url

DATABASES = {"default": dj_database_url.config()}
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes"]

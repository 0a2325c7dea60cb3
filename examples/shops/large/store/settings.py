import dj_database_url

DATABASES = {"default": dj_database_url.config()}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "store"]
MIGRATION_MODULES = {"auth": None, "contenttypes": None, "store": None}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.ScryptPasswordHasher"]

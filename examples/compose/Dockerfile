FROM python:3.11-slim
COPY requirements.txt /app/
RUN pip install --no-cache-dir --requirement /app/requirements.txt
COPY worker.py /app/
STOPSIGNAL SIGINT
CMD ["python", "-u", "/app/worker.py"]

# It inserts again when it loses the reply.
for task in $(seq 300); do
    until psql -XAqc "insert into effects values ($task)"; do sleep 0.2; done
    sleep 0.2
done

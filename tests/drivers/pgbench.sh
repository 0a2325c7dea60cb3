# pgbench, which commits with END. The first two arguments are its path and its protocol.
pgbench=$1 protocol=$2 mode=$3 rounds=$4

store() {
    if [ "$mode" = explicit ]; then echo 'BEGIN;'; fi
    echo "insert into $1 values (:number);"
    if [ "$mode" = explicit ]; then echo 'END;'; fi
}

for number in $(seq 0 $((rounds - 1))); do
    { store warmups; store warmups; store notes; } |
        "$pgbench" --no-vacuum -M "$protocol" -t 1 -D number="$number" -f - >&2
    case $? in
    0) echo ok ;;
    2) echo error ;;
    *) exit 1 ;;
    esac
done

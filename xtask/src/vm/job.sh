# Runs the command, hands its output and exit status to the host, and powers off.
exchange=/run/xtask/exchange
cd /run/xtask

# Pipes, because a command that opens /dev/stdout would truncate a file.
mkfifo -m 666 stdout stderr
cat stdout >>$exchange/stdout &
stdout_copier=$!
cat stderr >>$exchange/stderr &
stderr_copier=$!
/bin/sh $exchange/command.sh </dev/null >stdout 2>stderr
status=$?

# Whatever the command left running may hold the pipes open, so do not wait for ever.
finish() {
    echo $status >$exchange/status
    /run/xtask/busybox poweroff -f
}
(sleep 2 && finish) &
wait $stdout_copier $stderr_copier
finish

<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="pgchaos" tests="14" skipped="10" failures="0" errors="1" time="0.869">
    <testsuite name="inject-reset" tests="14" skipped="10" errors="1" failures="0" time="0.869">
        <properties>
            <property name="verdict" value="inconclusive"/>
            <property name="seed" value="7"/>
            <property name="run" value="20261227-111842-f40c5d"/>
            <property name="kernel" value="7.3.0-fc-v793"/>
        </properties>
        <testcase name="run" classname="pgchaos.inject-reset">
            <error message="the daemon&apos;s death ended the run early" type="inconclusive">the daemon&apos;s death ended the run early</error>
        </testcase>
        <testcase name="duplicate-execution" classname="pgchaos.inject-reset">
            <skipped message="needs `executions` under [queue], or agents that report `task_completed`"/>
        </testcase>
        <testcase name="lost-write" classname="pgchaos.inject-reset">
            <skipped message="needs agents that report `task_completed` or `write_committed`"/>
        </testcase>
        <testcase name="stuck-task" classname="pgchaos.inject-reset">
            <skipped message="needs `tasks` under [queue]"/>
        </testcase>
        <testcase name="orphaned-lock" classname="pgchaos.inject-reset">
            <skipped message="needs a database that answers: `dsn` under [postgres], or --dsn"/>
        </testcase>
        <testcase name="retry-storm" classname="pgchaos.inject-reset"/>
        <testcase name="leaked-transaction" classname="pgchaos.inject-reset">
            <skipped message="needs a database that answers: `dsn` under [postgres], or --dsn"/>
        </testcase>
        <testcase name="hung-agent" classname="pgchaos.inject-reset"/>
        <testcase name="crashed-agent" classname="pgchaos.inject-reset">
            <skipped message="needs a `command` target: only an agent&apos;s parent learns how it ended"/>
        </testcase>
        <testcase name="slow-recovery" classname="pgchaos.inject-reset">
            <skipped message="needs `recover_within` or `recover_within_attempts` under [expect]"/>
        </testcase>
        <testcase name="pool-exhaustion" classname="pgchaos.inject-reset"/>
        <testcase name="broken-correlation" classname="pgchaos.inject-reset">
            <skipped message="needs agents whose events carry `task_id` and `correlation_id`"/>
        </testcase>
        <testcase name="broken-invariant" classname="pgchaos.inject-reset">
            <skipped message="needs `no_rows` under [expect]"/>
        </testcase>
        <testcase name="log-pattern" classname="pgchaos.inject-reset">
            <skipped message="needs `no_logs` under [expect]"/>
        </testcase>
        <system-out>reset: fired 1 time, on 1 connection</system-out>
    </testsuite>
</testsuites>

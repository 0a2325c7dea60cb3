<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="pgchaos" tests="14" skipped="6" failures="1" errors="0" time="4.043">
    <testsuite name="lost-reply" tests="14" skipped="6" errors="0" failures="1" time="4.043">
        <properties>
            <property name="verdict" value="failed"/>
            <property name="seed" value="7"/>
            <property name="run" value="20261227-111836-56bf78"/>
            <property name="kernel" value="7.3.0-fc-v793"/>
        </properties>
        <testcase name="run" classname="pgchaos.lost-reply"/>
        <testcase name="duplicate-execution" classname="pgchaos.lost-reply">
            <failure message="task 1 ran twice, after agent-1 lost the reply to `insert into effects values (?)` at 00:01.962" type="duplicate-execution">task 1 ran twice, after agent-1 lost the reply to `insert into effects values (?)` at 00:01.962
  agents: agent-1
  tasks: 1
  hit at: 00:01.962
  statement: insert into effects values (?)
  source: the `executions` query
  executions: 2
  hit met the task: no
Cure: Give the effect an idempotency key, or commit it in the transaction that marks the task done.</failure>
        </testcase>
        <testcase name="lost-write" classname="pgchaos.lost-reply">
            <skipped message="needs agents that report `task_completed` or `write_committed`"/>
        </testcase>
        <testcase name="stuck-task" classname="pgchaos.lost-reply">
            <skipped message="needs `tasks` under [queue]"/>
        </testcase>
        <testcase name="orphaned-lock" classname="pgchaos.lost-reply"/>
        <testcase name="retry-storm" classname="pgchaos.lost-reply"/>
        <testcase name="leaked-transaction" classname="pgchaos.lost-reply"/>
        <testcase name="hung-agent" classname="pgchaos.lost-reply"/>
        <testcase name="crashed-agent" classname="pgchaos.lost-reply"/>
        <testcase name="slow-recovery" classname="pgchaos.lost-reply">
            <skipped message="needs `recover_within` or `recover_within_attempts` under [expect]"/>
        </testcase>
        <testcase name="pool-exhaustion" classname="pgchaos.lost-reply"/>
        <testcase name="broken-correlation" classname="pgchaos.lost-reply">
            <skipped message="needs agents whose events carry `task_id` and `correlation_id`"/>
        </testcase>
        <testcase name="broken-invariant" classname="pgchaos.lost-reply">
            <skipped message="needs `no_rows` under [expect]"/>
        </testcase>
        <testcase name="log-pattern" classname="pgchaos.lost-reply">
            <skipped message="needs `no_logs` under [expect]"/>
        </testcase>
        <system-out>A lost reply does not repeat the task.
reset after-commit, once: fired 1 time, on 1 connection</system-out>
    </testsuite>
</testsuites>

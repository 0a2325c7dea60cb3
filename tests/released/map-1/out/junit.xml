<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="pgchaos" tests="5" skipped="1" failures="1" errors="1" time="20.917">
    <testsuite name="worker" tests="5" skipped="1" errors="1" failures="1" time="20.917">
        <testcase name="exploration" classname="pgchaos.worker">
            <error message="the budget ran out; 1 cell left to run; go on with --resume"/>
        </testcase>
        <testcase name="reset-before-statement-insert-into-effects-565793" classname="pgchaos.worker">
            <system-out>reset before-statement at insert into effects values (?)</system-out>
        </testcase>
        <testcase name="reset-after-commit-insert-into-effects-565793" classname="pgchaos.worker">
            <failure message="task 2 ran twice, after agent-1 lost the reply to `insert into effects values (?)` at 00:01.876" type="duplicate-execution">task 2 ran twice, after agent-1 lost the reply to `insert into effects values (?)` at 00:01.876
It failed in 2 of 2 runs. Repro: repro/reset-after-commit-insert-into-effects-565793.toml</failure>
            <system-out>reset after-commit at insert into effects values (?)</system-out>
        </testcase>
        <testcase name="reset-request-every-request-d41c95" classname="pgchaos.worker">
            <system-out>reset request at (every request)</system-out>
        </testcase>
        <testcase name="stall-after-commit-insert-into-effects-565793" classname="pgchaos.worker">
            <skipped message="not run"/>
            <system-out>stall after-commit at insert into effects values (?)</system-out>
        </testcase>
    </testsuite>
</testsuites>

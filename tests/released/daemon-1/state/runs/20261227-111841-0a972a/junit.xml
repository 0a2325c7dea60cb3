<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="pgchaos" tests="1" skipped="0" failures="1" errors="0" time="0.564">
    <testsuite name="inject-refuse" tests="1" skipped="0" errors="0" failures="1" time="0.564">
        <properties>
            <property name="verdict" value="aborted"/>
            <property name="seed" value="7"/>
            <property name="run" value="20261227-111841-0a972a"/>
            <property name="kernel" value="7.3.0-fc-v793"/>
        </properties>
        <testcase name="run" classname="pgchaos.inject-refuse">
            <failure message="the stop file /srv/app/stop appeared" type="aborted">the stop file /srv/app/stop appeared
fault 1 (refuse) never fired: no agent opened a connection that it could take</failure>
        </testcase>
        <system-out>refuse: fired 0 times, on 0 connections</system-out>
    </testsuite>
</testsuites>

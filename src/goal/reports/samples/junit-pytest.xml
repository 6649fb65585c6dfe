<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="1" skipped="1" tests="5" time="0.030" timestamp="2026-12-25T10:42:27.563137+00:00" hostname="host"><testcase classname="test_tax" name="test_adds" time="0.000" /><testcase classname="test_tax" name="test_rounds" time="0.001"><failure message="assert 1 == 2">&gt;   def test_rounds(): assert 1 == 2
                       ^^^^^^^^^^^^^
E   assert 1 == 2

test_tax.py:3: AssertionError</failure></testcase><testcase classname="test_tax" name="test_later" time="0.000"><skipped type="pytest.skip" message="slow">/shop/py/test_tax.py:4: slow</skipped></testcase><testcase classname="test_tax.TestCart" name="test_holds[a - b]" time="0.000" /><testcase classname="test_tax.TestCart" name="test_holds[c]" time="0.000" /></testsuite></testsuites>

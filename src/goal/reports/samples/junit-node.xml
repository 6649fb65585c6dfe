<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testcase name="adds" time="0.000928" classname="test"/>
	<testcase name="holds" time="0.000176" classname="test"/>
	<testsuite name="tax" time="0.002695" disabled="0" errors="0" tests="3" failures="1" skipped="1" hostname="host">
		<testcase name="adds" time="0.000824" classname="test"/>
		<testcase name="rounds" time="0.000336" classname="test" failure="1 != 2">
			<failure type="testCodeFailure" message="1 != 2">
Error [ERR_TEST_FAILURE]: 1 != 2
    at async Promise.all (index 0) {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: 1 != 2
      at TestContext.&lt;anonymous> (/shop/node/tax.test.js:1:125)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Suite.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Promise.all (index 0)
      at async Suite.run (node:internal/test_runner/test:1135:7)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7)
}
			</failure>
		</testcase>
		<testcase name="later" time="0.000162" classname="test">
			<skipped type="skipped" message="true"/>
		</testcase>
	</testsuite>
	<!-- tests 5 -->
	<!-- suites 1 -->
	<!-- pass 3 -->
	<!-- fail 1 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 0 -->
	<!-- duration_ms 126.434493 -->
</testsuites>

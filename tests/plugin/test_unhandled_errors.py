"""An error in a thread, an executor or an asyncio task fails its test, unless the test catches it."""

import json
import sys
import textwrap

import pytest

import pytest_bv

#: Results from the plain functions, and calls on them that raise `LimitExceeded`.
RESULTS = """
    import asyncio, contextlib, threading, unittest
    from concurrent.futures import Future, ThreadPoolExecutor
    from functools import partial
    from multiprocessing.pool import ThreadPool

    comparison = pytest_bv.compare(tree, ridge, X, y, fits=22)
    false_claim = partial(comparison.assert_lower, "variance")

    def run_in_executor(function):
        with ThreadPoolExecutor() as executor:
            return executor.submit(function)
"""

#: Test bodies in which the error of ``fail()`` never reaches the test's code.
UNHANDLED = {
    "thread": """
        thread = threading.Thread(target=lambda: fail())
        thread.start()
        thread.join()
    """,
    "executor": "run_in_executor(fail)",
    "thread_pool": """
        with ThreadPool(1) as pool:
            pool.apply_async(fail).wait()
    """,
    "task": """
        async def job():
            try:
                fail()
            finally:
                print()
        async def main(): await asyncio.gather(job(), return_exceptions=True)
        asyncio.run(main())
    """,
    "awaited_by_unread_task": """
        async def job(): await asyncio.to_thread(fail)
        async def main(): await asyncio.wait([asyncio.create_task(job())])
        asyncio.run(main())
    """,
    "event_loop_callback": """
        async def main():
            asyncio.get_running_loop().call_soon(fail)
            await asyncio.sleep(0)
        asyncio.run(main())
    """,
    "future_callback": """
        future = Future()
        future.add_done_callback(lambda _: fail())
        future.set_result(None)
    """,
    "reraised_in_thread": """
        def job():
            try:
                fail()
            except AssertionError:
                raise
        run_in_executor(job)
    """,
    "wrapped_in_thread": """
        def job():
            try:
                fail()
            except AssertionError as error:
                raise RuntimeError from error
        run_in_executor(job)
    """,
    "cleanup_catches_another_error": """
        def clean_up():
            with contextlib.suppress(ZeroDivisionError):
                (lambda: 1 / 0)()
        def job():
            try:
                fail()
            finally:
                clean_up()
        run_in_executor(job)
    """,
    "task_group_in_unread_task": """
        async def job(): fail()
        async def run_group():
            async with asyncio.TaskGroup() as group:
                group.create_task(job())
        async def main(): await asyncio.wait([asyncio.create_task(run_group())])
        asyncio.run(main())
    """,
}

#: Test bodies that catch the error of ``fail()``.
HANDLED = {
    "raises": """
        with pytest.raises(pytest_bv.LimitExceeded):
            fail()
    """,
    "future_result": """
        with pytest.raises(pytest_bv.LimitExceeded):
            run_in_executor(fail).result()
    """,
    "except_in_thread": """
        def job():
            try:
                fail()
            except AssertionError:
                return "caught"
        assert run_in_executor(job).result() == "caught"
    """,
    "raises_in_thread": "run_in_executor(lambda: pytest.raises(AssertionError, fail)).result()",
    "assert_raises_in_thread": """
        run_in_executor(lambda: unittest.TestCase().assertRaises(AssertionError, fail)).result()
    """,
    "raises_in_task": """
        async def main():
            with pytest.raises(pytest_bv.LimitExceeded):
                fail()
        asyncio.run(main())
    """,
    "task_result": """
        async def main(): await asyncio.to_thread(fail)
        with pytest.raises(pytest_bv.LimitExceeded):
            asyncio.run(main())
    """,
    "task_group": """
        async def job(): fail()
        async def main():
            async with asyncio.TaskGroup() as group:
                group.create_task(job())
        with pytest.RaisesGroup(pytest_bv.LimitExceeded):
            asyncio.run(main())
    """,
    "wrapped_and_read": """
        def job():
            try:
                fail()
            except AssertionError as error:
                raise RuntimeError from error
        with pytest.raises(RuntimeError):
            run_in_executor(job).result()
    """,
}

#: The definitions of a fixture ``fail``, whose value raises `LimitExceeded` when it is called.
FAILURE_SOURCES = {
    "marker": """
        pytestmark = pytest.mark.max_variance(1)
        @pytest.fixture
        def fail(bv): return partial(bv.check, comparison)
    """,
    "claim": """
        @pytest.fixture
        def fail(): return false_claim
    """,
}


def write_tests(project, source, bodies=None):
    """Write a module with `RESULTS`, ``source``, and a test for each of the named ``bodies``."""
    parts = [textwrap.dedent(RESULTS), textwrap.dedent(source)]
    for name, body in (bodies or {}).items():
        indented_body = textwrap.indent(textwrap.dedent(body), "    ")
        parts.append(f"def test_{name}(fail):\n{indented_body}\n")
    project.write_module("\n".join(parts))


@pytest.mark.parametrize("source", FAILURE_SOURCES.values(), ids=FAILURE_SOURCES)
def test_only_unhandled_errors_fail_the_test(project, source):
    write_tests(project, source, UNHANDLED | HANDLED)
    failures = project.collect_failures(passed=len(HANDLED))
    assert failures == {f"test_{name}": "LimitExceeded" for name in UNHANDLED}


def test_every_assert_method_is_tracked(project):
    false_claims = {
        "assert_lower": "comparison.assert_lower('variance')",
        "assert_no_worse": "comparison.assert_no_worse('variance')",
        "assert_rises": "curve.assert_rises('variance')",
        "assert_falls": "curve.assert_falls('bias')",
        "assert_near_best": "curve.assert_near_best(100)",
    }
    method_names = {*dir(pytest_bv.Comparison), *dir(pytest_bv.Curve)}
    assert {name for name in method_names if name.startswith("assert_")} == set(false_claims)
    write_tests(
        project,
        f"""
        curve = pytest_bv.validation_curve(
            ridge, X, y, param_name="alpha", param_range=[0.1, 100], fits=100
        )
        claims = {false_claims!r}

        @pytest.mark.parametrize("method", claims)
        def test_false(method): run_in_executor(lambda: eval(claims[method]))

        def test_true(): run_in_executor(lambda: curve.assert_rises("bias"))
        def test_invalid_term(): run_in_executor(lambda: curve.assert_falls("error"))

        def test_unresolved(bv):
            result = bv.compare(ridge, Ridge(alpha=0.01), X, y, fits=22)
            run_in_executor(lambda: result.assert_lower("bias"))

        def test_invalid_data(bv): run_in_executor(lambda: bv(ridge, X, y[:5]))
        """,
    )
    assert project.collect_failures(passed=1) == {
        **{f"test_false[{method}]": "LimitExceeded" for method in false_claims},
        "test_invalid_term": "BVError",
        "test_unresolved": "Unresolved",
        "test_invalid_data": "BVError",
    }


def test_errors_in_the_threads_of_fixtures_are_reported(project):
    write_tests(
        project,
        """
        @pytest.fixture
        def failed_in_setup(): run_in_executor(false_claim)

        @pytest.fixture
        def failed_in_teardown():
            yield
            run_in_executor(false_claim)

        def test_setup(failed_in_setup): pass
        def test_teardown(failed_in_teardown): pass
        def test_next(): pass
        """,
    )
    result = project.run_pytest()
    result.assert_outcomes(passed=2, failed=1, errors=1)
    result.stdout.fnmatch_lines(
        ["FAILED *test_setup*LimitExceeded*", "ERROR *test_teardown*LimitExceeded*"]
    )


def test_library_code_is_identified_by_package_metadata(project):
    """Both modules are outside site-packages, and only one belongs to a distribution."""
    source = textwrap.dedent("""
        import threading

        def call_and_suppress(function):
            def job():
                try:
                    function()
                except AssertionError:
                    pass
            thread = threading.Thread(target=job)
            thread.start()
            thread.join()
    """)
    target_directory = project.path / "target"
    metadata_directory = target_directory / "job_queue-1.0.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "RECORD").write_text("job_queue.py,,\n")
    (target_directory / "job_queue.py").write_text(source)
    (target_directory / "project_helpers.py").write_text(source)
    write_tests(
        project,
        """
        import job_queue, project_helpers
        def test_library(): job_queue.call_and_suppress(false_claim)
        def test_helper(): project_helpers.call_and_suppress(false_claim)
        """,
    )
    failures = project.collect_failures("-o", "pythonpath=target", passed=1)
    assert failures == {"test_library": "LimitExceeded"}


def test_unhandled_errors_fail_when_no_monitoring_tool_id_is_free(project, request):
    for tool_id in (3, 4):
        if sys.monitoring.get_tool(tool_id) is None:
            sys.monitoring.use_tool_id(tool_id, "another tool")
            request.addfinalizer(lambda tool_id=tool_id: sys.monitoring.free_tool_id(tool_id))
    bodies = {name: UNHANDLED[name] for name in ("thread", "task", "awaited_by_unread_task")}
    write_tests(project, FAILURE_SOURCES["claim"], {**bodies, "raises": HANDLED["raises"]})
    failures = project.collect_failures(passed=1)
    assert failures == {f"test_{name}": "LimitExceeded" for name in bodies}


def test_monitoring_ends_with_the_test(project):
    write_tests(
        project,
        """
        import sys
        def get_tools(): return [sys.monitoring.get_tool(tool_id) for tool_id in range(6)]

        def test_during():
            pytest.raises(AssertionError, false_claim)
            assert "pytest-bv" in get_tools()

        def test_after(): assert "pytest-bv" not in get_tools()
        """,
    )
    project.run_pytest().assert_outcomes(passed=2)


def test_reports_say_that_the_test_caught_a_failure(project):
    write_tests(project, FAILURE_SOURCES["marker"], {"caught": HANDLED["future_result"]})
    result = project.run_pytest("--bv-report=r.json", "--bv-report=r.md")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*caught by the test*"])
    (test,) = json.loads((project.path / "r.json").read_text())["tests"]
    (check,) = test["results"][0]["candidate"]["checks"]
    assert (check["status"], check["excused"]) == ("failed", "caught")
    assert "caught by the test" in (project.path / "r.md").read_text(encoding="utf-8")


def test_call_that_is_still_running_fails_the_test(project):
    project.write_module("""
        import threading

        @pytest.mark.max_variance(1e9)
        def test_it(bv, request):
            started, released = threading.Event(), threading.Event()
            def train(X, y):
                started.set()
                released.wait(60)
                return Ridge().fit(X, y)
            bv(ridge, X, y, fits=22)
            thread = threading.Thread(target=lambda: bv(train, X, y + 0.5, fits=22, n_jobs=1))
            request.addfinalizer(lambda: (released.set(), thread.join()))
            thread.start()
            started.wait(60)
    """)
    result = project.run_pytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["A call of bv was still running when the test ended*"])


def test_concurrent_unnamed_calls_are_not_matched_with_baselines(project):
    project.write_module("""
        from concurrent.futures import ThreadPoolExecutor

        result = pytest_bv.decompose(ridge, X, y, fits=10)

        @pytest.mark.bv_baseline
        def test_it(bv):
            def train(X, y):
                with ThreadPoolExecutor() as executor:
                    executor.submit(bv.check, result).result()
            bv(train, X, y + 0.5, fits=10, n_jobs=1)
    """)
    result = project.run_pytest("--bv-update")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*Another call is running*name=*"])

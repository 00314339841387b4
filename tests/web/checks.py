"""What the tests of Node and of the browser both ask of the module."""

from tests.nano.facts import EASY, IMPOSSIBLE, ROOT_B, solves, work_value

# Returns the result and the last report.
GENERATE = """
    let report;
    const onProgress = (latest) => (report = latest);
    const result = await NanoPow.work_generate(root, { ...options, onProgress });
    return [result, report];"""

# Aborts after three reports, and returns the result and every report, including any that come late.
ABORT = f"""
    const controller = new AbortController(), reports = [];
    const onProgress = (report) => reports.push(report) === 3 && controller.abort();
    const result = await NanoPow.work_generate(
        root, {{ ...options, difficulty: "{IMPOSSIBLE}", signal: controller.signal, onProgress }});
    await NanoPow.work_generate(root, {{ ...options, difficulty: "ff00000000000000" }});
    return [result, reports];"""

# Runs an endless search until a report satisfies `done`, and gives all reports.
UNTIL = f"""
    const until = async (done) => {{
        const stop = new AbortController(), reports = [];
        const onProgress = (report) => (reports.push(report), done(report) && stop.abort());
        const {{ error }} = await NanoPow.work_generate(
            "{ROOT_B}", {{ difficulty: "{IMPOSSIBLE}", effort: 1, signal: stop.signal, onProgress }});
        if (error !== "Cancelled") throw new Error(error);
        return reports;
    }};"""


def assert_solved(result, difficulty, root=ROOT_B):
    assert list(result) == ["hash", "work", "difficulty"], result
    assert result["hash"] == root.lower()
    assert solves(root, result["work"], difficulty)
    assert result["difficulty"] == f"{work_value(root, result['work']):016x}"


def generates(run, difficulty=EASY, **options):
    """Check one search with hashlib, and give its last report."""
    result, report = run(GENERATE, root=ROOT_B, options={"difficulty": difficulty, **options})
    assert_solved(result, difficulty)
    return report


def aborts(run, **options):
    result, reports = run(ABORT, root=ROOT_B, options=options)
    assert result == {"error": "Cancelled"}
    first, second, third = reports
    assert 0 < first["hashes"] < second["hashes"] < third["hashes"]
    assert third["rate"] > 0
    return third

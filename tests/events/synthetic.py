"""Records a program on a made-up CPU, whose samples are synthetic."""

from tests.harness import SKIPPED, STALLPROF, TESTS


def run_on(case, machine, *options, without=None, program="synthetic_loads.c"):
    for line in (TESTS / "events/sysfs" / machine).read_text().splitlines():
        name, content = line.split(maxsplit=1)
        if without is None or not name.endswith(without):
            (case.directory / "sys" / name).parent.mkdir(parents=True, exist_ok=True)
            (case.directory / "sys" / name).write_text(content + "\n")
    result = case.execute(
        case.build("synthetic_pmu.c"), STALLPROF, "run", "-o", "run", *options,
        case.build(program), status=None,
        env={"STALLPROF_SYSFS": str(case.directory / "sys"), "COLUMNS": "200"})
    if result.returncode == SKIPPED:
        case.skipTest("this kernel cannot hand system calls to another process")
    case.assertEqual(result.returncode, 0, result.stderr)
    return result

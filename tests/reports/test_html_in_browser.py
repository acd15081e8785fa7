"""The HTML report in Chromium: its filter works, it fits a narrow screen, and a subject's text is not executed."""

import html
import json
import re
import shutil
import subprocess

import pytest

pytestmark = [
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium"),
    pytest.mark.xdist_group("page"),
]

SUBJECT = """
import fnocheck

class Mine:
    dtype = "float64"
    heat_solver = fnocheck.load_subject("control.euler").heat_solver

    def lattice_conv(self, *arguments):
        raise KeyError("</pre></p><img src=x onerror='window.ran = 1'><script>window.ran = 1</script>" + 300 * "w")
"""

INSPECTION_SCRIPT = """
const page = frames[0], doc = page.document, form = doc.forms.filter, observations = {};
const getVisibleIds = () =>
  [...doc.querySelectorAll("article")].filter(element => element.offsetHeight).map(element => element.id);
const setFilter = (text, status) => {
  form.text.value = text; form.status.value = status; form.dispatchEvent(new Event("input")); return getVisibleIds();
};
observations.all = getVisibleIds();
observations.errors = setFilter("", "error");
observations.order = setFilter("ORDER halving", "");
doc.querySelector('a[href="#lattice.sums"]').onclick();
observations.afterLink = getVisibleIds();
doc.querySelectorAll("details").forEach(element => element.open = true);
observations.overflow = doc.documentElement.scrollWidth - doc.documentElement.clientWidth;
observations.textColor = page.getComputedStyle(doc.querySelector("article")).color;
observations.plotTextColor = page.getComputedStyle(doc.querySelector("svg text")).fill;
const number = doc.querySelector(".ratio-chart .number"), lineHeight = number.offsetHeight;
number.textContent = "1.2e+13";
observations.isNumberWrapped = number.offsetHeight > lineHeight;
observations.ran = Boolean(page.ran);
observations.requests = page.performance.getEntriesByType("resource").length;
document.body.textContent = JSON.stringify(observations);
"""


@pytest.fixture(scope="module")
def directory(run_cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("page")
    (directory / "mine.py").write_text(SUBJECT)
    run_cli("run", "lattice.sums", "stepper.time_order", "stepper.end_time", "--subject", "mine.py:Mine", cwd=directory)
    page = html.escape((directory / "fnocheck-report" / "report.html").read_text(encoding="utf-8"))
    frame = f'<meta charset="utf-8"><iframe width="340" srcdoc="{page}"></iframe>'
    frame += f"<script>onload = () => {{{INSPECTION_SCRIPT}}}</script>"
    (directory / "frame.html").write_text(frame, encoding="utf-8")
    return directory


@pytest.mark.parametrize(
    ("scheme", "text_color"), [(1, "rgb(0, 0, 0)"), (0, "rgb(255, 255, 255)")], ids=["light", "dark"]
)
def test_html_report_filters_fits_and_executes_no_subject_text(directory, scheme, text_color):
    options = [
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={directory / 'profile'}",
        "--disable-background-networking",
    ]
    command = [
        "chromium",
        *options,
        f"--blink-settings=preferredColorScheme={scheme}",
        "--dump-dom",
        (directory / "frame.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    observations = json.loads(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1])
    assert (
        observations["all"] == observations["afterLink"] == ["stepper.end_time", "stepper.time_order", "lattice.sums"]
    )
    assert (observations["errors"], observations["order"]) == (["lattice.sums"], ["stepper.time_order"])
    assert (observations["overflow"], observations["ran"], observations["requests"]) == (0, False, 0)
    assert not observations["isNumberWrapped"]
    assert observations["textColor"] == observations["plotTextColor"] == text_color

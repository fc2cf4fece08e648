import re
import shutil

import pytest

from tests.support.deployment import DEPLOY, ROOT, read_alert_rules, read_yaml, run_program


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH, and conda-forge has none")
def test_promtool_accepts_the_configuration_and_passes_the_rules_cases():
    checked = run_program("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    assert f"{len(read_alert_rules())} rules found" in checked
    assert "SUCCESS" in run_program("promtool", "test", "rules", DEPLOY / "prometheus/alerts.test.yml")


def test_every_alert_has_a_case_in_which_it_fires():
    checks = (
        check for case in read_yaml("prometheus/alerts.test.yml")["tests"] for check in case.get("alert_rule_test", ())
    )
    fired = {check["alertname"] for check in checks if check.get("exp_alerts")}
    assert fired == {rule["alert"] for rule in read_alert_rules()}


def test_every_alert_links_to_its_own_section_of_the_runbook():
    sections = re.findall(r"^## (Figpoint\w+)$", (ROOT / "docs/reference/alerts.md").read_text(), re.MULTILINE)
    assert sections == [rule["alert"] for rule in read_alert_rules()]
    for rule in read_alert_rules():
        assert rule["annotations"]["runbook_url"].endswith(f"docs/reference/alerts.md#{rule['alert'].lower()}")

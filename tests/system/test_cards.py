from types import SimpleNamespace

import fake_npu_smi
import pynvml
import pytest

from pytest_devcompat.system import cards, host
from pytest_devcompat.system.cards import npu_smi

TWO_CHIP_CARDS = fake_npu_smi.table([(1792, 0, 3000), (1792, 1, 3000), (4, 0, 30000)], processes=[(1792, 1)])
USE = ["", "1 other process on it", "30000 of 32768 MB in use"]


def test_chips_are_numbered_by_their_place_and_not_by_their_npu_id():
    found = npu_smi.parse(TWO_CHIP_CARDS)
    assert [card.busy for card in found] == USE
    assert {card.name for card in found} == {"910B4"}


@pytest.mark.parametrize(("visible", "use"), [("1,2", USE[1:]), ("0, 1", USE[:1]), ("", [])])
def test_visible_cards_are_numbered_anew(tmp_path, monkeypatch, visible, use):
    monkeypatch.setenv("PATH", fake_npu_smi.path_with(tmp_path, TWO_CHIP_CARDS))
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", visible)
    assert [card.busy for card in cards.survey("npu").cards] == use


def test_a_failing_npu_smi_calls_no_card_busy(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", fake_npu_smi.path_with(tmp_path, "dcmi module initialize failed. ret is -8005\n"))
    assert cards.survey("npu").card(0).busy == ""


def test_nvml_queries_that_are_refused_lose_nothing_else(monkeypatch):
    def memory(handle):
        if handle == 1:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return SimpleNamespace(used=1 << 20, total=1 << 30)

    answers = {
        "Init": lambda: None,
        "Shutdown": lambda: None,
        "SystemGetDriverVersion": lambda: "550.1",
        "DeviceGetCount": lambda: 2,
        "DeviceGetHandleByIndex": int,
        "DeviceGetName": lambda handle: "V100",
        "DeviceGetUUID": lambda handle: f"GPU-{handle}abc",
        "DeviceGetMemoryInfo": memory,
        "DeviceGetComputeRunningProcesses": lambda handle: [SimpleNamespace(pid=1, usedGpuMemory=None)] * 2 * handle,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-1a,0")
    found = cards.survey("gpu")
    assert [card.busy for card in found.cards] == ["2 other processes on it", ""]
    assert found.versions == {"driver": "550.1"}


def test_ascend_versions(tmp_path, monkeypatch):
    for name in ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"):
        monkeypatch.delenv(name, raising=False)
    files = {
        "driver/version.info": "ascendhal_version=7.35.23\r\nVersion=24.1\r\npackage_version=24.1.rc2.2\r\n",
        "ascend-toolkit/latest/aarch64-linux/ascend_toolkit_install.info": "innerversion=V1\nversion=8.1.RC1\n",
        "ascend-toolkit/latest/compiler/version.info": "Version=7.7\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert host.ascend_versions(tmp_path) == {"driver": "24.1.rc2.2", "cann": "8.1.RC1"}


@pytest.mark.parametrize(
    ("second_row", "used", "total"),
    [
        ("| 0       0 | NA           | 0   1500 / 11577             |", 1500, 11577),
        ("| 0         | 0000:01:00.0 | 0   2000 / 15665  7  / 32768 |", 7, 32768),
        ("| 1     3   | 0000:02:00.0 | 97  0    / 0   41000/ 65536  |", 41000, 65536),
    ],
    ids=["no HBM", "DDR and HBM", "two chips"],
)
def test_a_cards_memory_is_the_last_pair_in_any_layout(second_row, used, total):
    text = f"| 8   Ascend910 | Alarm | -   40   15 / 15 |\n{second_row}\n{fake_npu_smi.RULE}".replace("\n", "\r\n")
    assert npu_smi.parse(text) == [cards.Card("Ascend910", used, total, health="Alarm")]

import runpy
import shutil

from itl_gym.core import compiled

KERNEL = "from itl_gym.core.compiled import kernel\n@kernel\ndef size():\n    return SIZE\n"


def cache_name(path, size):
    return runpy.run_path(str(path), {"SIZE": size})["size"].py_func.__qualname__


def test_a_cached_kernel_is_not_reused_after_a_change_to_an_imported_constant_or_the_options(tmp_path, monkeypatch):
    (path := tmp_path / "kernel.py").write_text(KERNEL)
    before = cache_name(path, 4)
    assert cache_name(path, 4) == before != cache_name(path, 6)
    shutil.copy(compiled.__file__, edited := tmp_path / "compiled.py")
    edited.write_text(edited.read_text().replace('"nsz", ', ""))
    monkeypatch.setattr(compiled, "__file__", str(edited))
    assert cache_name(path, 4) != before

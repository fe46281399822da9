"""What Python 3.10 cannot take, checked on whichever Python runs the tests."""

import ast
from pathlib import Path

import whyoff

TREES = {
    path: ast.parse(path.read_bytes(), feature_version=(3, 10)) for path in Path(whyoff.__file__).parent.rglob("*.py")
}


def is_decoded(record, path):
    """Structs, and the dataclasses that come back from a host."""
    return any(ast.unparse(base).endswith("Struct") for base in record.bases) or path.parent.name == "engines"


def test_no_record_has_a_quoted_name_inside_brackets():
    """There `tuple["Cause", ...]` keeps a bare string, which msgspec cannot decode. `"tuple[Cause, ...]"` works."""
    fields = [
        (path.name, field)
        for path, tree in TREES.items()
        for record in ast.walk(tree)
        if isinstance(record, ast.ClassDef) and is_decoded(record, path)
        for field in record.body
        if isinstance(field, ast.AnnAssign) and not isinstance(field.annotation, ast.Constant)
    ]
    assert len(fields) > 100
    written = [(name, ast.unparse(field.annotation)) for name, field in fields]
    assert [(name, text) for name, text in written if "'" in text and "Literal" not in text] == []

"""The patterns of a `match`, as expressions."""

import ast


def case_test(subject: ast.expr, case: ast.match_case) -> ast.expr:
    """A `case` as the comparison that it stands for, at the pattern's place."""

    def test(node: ast.expr, pattern: ast.pattern) -> ast.expr:
        if isinstance(pattern, (ast.MatchValue, ast.MatchSingleton)):
            value = pattern.value if isinstance(pattern, ast.MatchValue) else ast.Constant(pattern.value)
            return ast.Compare(node, [ast.Eq()], [value])
        if isinstance(pattern, ast.MatchOr):
            return ast.BoolOp(ast.Or(), [test(node, each) for each in pattern.patterns])
        if isinstance(pattern, ast.MatchSequence) and pattern.patterns[1:]:
            parts = [test(ast.Subscript(node, ast.Constant(n)), each) for n, each in enumerate(pattern.patterns)]
            return ast.BoolOp(ast.And(), parts)
        return ast.Constant(True) if isinstance(pattern, ast.MatchAs) and not pattern.pattern else ast.Yield()

    found = test(subject, case.pattern)
    found = ast.BoolOp(ast.And(), [found, case.guard]) if case.guard else found
    return ast.fix_missing_locations(ast.copy_location(found, case.pattern))

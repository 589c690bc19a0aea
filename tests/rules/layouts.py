"""Changes to the layout of a program, which leave its tree as it is."""

import ast
import io
import tokenize


def _tokens(text):
    return list(tokenize.generate_tokens(io.StringIO(text).readline))


def _inserted(text, insertions):
    lines = text.split("\n")
    for (line, column), addition in sorted(insertions, reverse=True):
        lines[line - 1] = lines[line - 1][:column] + addition + lines[line - 1][column:]
    result = "\n".join(lines)
    assert ast.dump(ast.parse(result)) == ast.dump(ast.parse(text))
    return result


def _operators(text):
    """Each operator outside f-strings, with how many brackets are open after it."""
    depth = templates = 0
    for token in _tokens(text):
        kind = tokenize.tok_name[token.type]
        templates += kind.endswith("STRING_START") - kind.endswith("STRING_END")
        if kind == "OP" and not templates:
            depth += (token.string in "([{") - (token.string in ")]}")
            yield token, depth


def commented(text, chance):
    comments = ["  # it's (", '  # """', "\n# def f(): DataLoader(x, num_workers=0)", "\n\n", "  # \\"]
    ends = [token.start for token in _tokens(text) if token.type == tokenize.NEWLINE]
    return _inserted(text, [(end, chance.choice(comments)) for end in ends if chance.random() < 0.5])


def wrapped(text, chance):
    """Breaks lines inside brackets, where formatters do."""
    breaks = ["\n", "\n        ", "  # )\n  "]
    places = [token.end for token, depth in _operators(text) if depth and token.string in "([{,"]
    return _inserted(text, [(place, chance.choice(breaks)) for place in places if chance.random() < 0.5])


def spaced(text, chance):
    """Puts spaces round operators and before brackets."""
    operators = [token for token, _ in _operators(text) if token.string != "."]
    places = [token.end for token in operators]
    places += [token.start for token in operators if token.line[: token.start[1]].strip()]
    return _inserted(text, [(place, " ") for place in places if chance.random() < 0.5])


def laid_out_anew(text, chance):
    return spaced(wrapped(commented(text, chance), chance), chance)

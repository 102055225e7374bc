import pytest

from copilot_server.prompt.builder import PromptBuilder
from copilot_server.prompt.families import choose_family
from copilot_server.prompt.layout import Layout
from copilot_server.request import CompletionRequest
from tests.analysis.retrieval.test_gather import context
from tests.prompt.test_snippets import QWEN
from tests.support.vocabularies import vocabulary

FIELDS = "".join(f"\t\tthis.field{n} = options.field{n};\n" for n in range(20))
ERROR = f"export class TimeoutError extends KyError {{\n\tconstructor(options: Options) {{\n{FIELDS}\t}}\n}}\n"
NEW_ERROR = "import {KyError} from './KyError.js';\n\nexport class RateLimitError "
VIEW = '@route("/cart")\nclass CartView(View):\n    def get(self):\n        return render()\n'
PYTEST = "@pytest.mark.slow\ndef test_parse_rate(table):\n    with raises(KeyError):\n        parse_rate(table)\n"
AVA = "test('merges headers', async t => {\n\tt.is(await merged(), 1);\n});\n"
GO = 'func TestAdd(t *testing.T) {\n\tif Add(1) != 2 {\n\t\tt.Fatal("no")\n\t}\n}\n'
JUNIT = "@Test\nvoid addsTax() {\n  assertThat(add(1)).isEqualTo(2);\n}\n"
FILES = {
    "errors/KyError.ts": "export class KyError extends Error {\n\tname = 'KyError';\n}",
    "errors/Alarm.ts": "export class Alarm {\n\tring() {}\n}",
    "errors/TimeoutError.ts": f"import {{KyError}} from './KyError.js';\n\n{ERROR}\nexport const LIMIT = 1;",
    "home/forms.py": "class HomeForm(Form):\n    name = Field()",
    "cart/views.py": f"{VIEW}\n\ndef other(): ...",
    "tests/test_tax.py": f"def test_other():\n    assert other()\n\n\n{PYTEST}",
    "test/headers.ts": AVA,
    "tax_test.go": f"package tax\n\n{GO}",
    "TaxTest.java": "class TaxTest {\n" + "".join(f"  {line}\n" for line in JUNIT.splitlines()) + "}",
}


@pytest.mark.parametrize(
    ("path", "marked", "wanted"),
    [
        ("errors/RateLimitError.ts", NEW_ERROR + "extends KyError {▮}\n", ERROR),
        ("errors/RateLimitError.ts", NEW_ERROR + "extends KyError {\n\t▮\n}\n", ERROR),
        ("home/views.py", "class HomeView(View):\n    ▮", VIEW),
        ("tests/test_units.py", "import pytest\n\ndef test_parse_size():\n    ▮", PYTEST),
        ("test/retry.ts", "test('▮')", AVA),
        ("cart_test.go", "package tax\n\nfunc TestTotal▮", GO),
        ("CartTest.java", "class CartTest {\n  @Test\n  void totals() {\n    ▮\n  }\n}", JUNIT),
    ],
)
def test_the_prompt_for_a_new_class_or_test_holds_one_like_it_whole(path, marked, wanted):
    table, found = vocabulary(QWEN), context(FILES, path, marked)
    prompts = PromptBuilder(Layout(table, choose_family(table, QWEN)), context=4096, window=1536)
    prompt = prompts.build(CompletionRequest(*marked.split("▮"), path, snippets=found.snippets))
    assert wanted in table.spell(prompt.tokens)
    assert not context(FILES, path, "▮").covers(found)


@pytest.mark.parametrize(
    ("path", "marked"),
    [
        ("home/views.py", "class OldView(View):\n    x = 1\n\nclass HomeView(View):\n    ▮"),
        ("home/views.py", "class HomeView(View):\n    ▮\n" + "    x = 1\n" * 15),
        ("home/views.py", "class HomeView(View):\n    x = 1\n▮"),
        ("tests/test_units.py", "def test_one():\n    one()\n\ndef test_two():\n    ▮"),
    ],
)
def test_none_is_sent_outside_a_new_one_or_if_the_file_has_its_own(path, marked):
    assert not any("like the new one" in reason for reason in context(FILES, path, marked).reasons)

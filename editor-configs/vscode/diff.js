// Where two texts differ, word by word.

const MAX_CELLS = 250_000;

const words = (text) => text.match(/[\p{L}\p{M}\p{N}_]+|\r\n|[^]/gu) ?? [];

// Each change is `text` for the characters of the old text from `start` to `end`.
function changesBetween(oldText, newText) {
  const [old, added] = [words(oldText), words(newText)];
  if (old.length * added.length > MAX_CELLS) return [{ start: 0, end: oldText.length, text: newText }];

  // common[i][j]: the longest common subsequence of the words from i and from j on
  const common = Array.from({ length: old.length + 1 }, () => new Uint32Array(added.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = added.length - 1; j >= 0; j--) {
      common[i][j] = old[i] === added[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }

  const changes = [];
  for (let i = 0, j = 0, offset = 0; i < old.length || j < added.length; ) {
    if (old[i] === added[j]) {
      offset += old[i++].length;
      j++;
      continue;
    }
    if (changes.at(-1)?.end !== offset) changes.push({ start: offset, end: offset, text: '' });
    if (j === added.length || (i < old.length && common[i + 1][j] >= common[i][j + 1])) {
      changes.at(-1).end = offset += old[i++].length;
    } else {
      changes.at(-1).text += added[j++];
    }
  }
  return changes;
}

module.exports = { changesBetween };

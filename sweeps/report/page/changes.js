// What changes from one cell to another. Nothing here touches the page.
"use strict";

// Words, except in scripts that are written without spaces, where each character stands alone.
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}\p{sc=Laoo}\p{sc=Khmr}\p{sc=Mymr}\p{sc=Tibt}`;
const TOKEN = new RegExp(String.raw`(?:(?![${UNSPACED}])[\p{L}\p{N}]\p{M}*)+\s*|[^]\p{M}*\s*`, "gu");

// For each text, its stretches as [text, whether it lies outside their longest common subsequence].
function markChanges(before, after) {
  const tokens = [before, after].map((text) => text.match(TOKEN) ?? []);
  const [a, b] = tokens.map((each) => each.map((token) => token.trim()));
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);

  const marked = [[], []];
  const add = (side, index, differs) => {
    const last = marked[side].at(-1);
    if (last?.[1] === differs) last[0] += tokens[side][index];
    else marked[side].push([tokens[side][index], differs]);
  };
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) {
      add(0, i++, false);
      add(1, j++, false);
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) add(0, i++, true);
    else add(1, j++, true);
  }
  return marked;
}

const OPPOSITE = new Map([["better", "worse"], ["worse", "better"], ["longer", "shorter"], ["shorter", "longer"]]);

// A pair is stored in one order, and the other has the same figures with their signs changed.
function reversed([change, interval, ...rest]) {
  const negated = (text) => text.replace(/([+-])([\d.]+)/g, (_, sign, size) => (sign === "+" && +size ? "-" : "+") + size);
  const swapped = negated(interval).replace(/\[(.*), (.*)\]/, "[$2, $1]");
  return [negated(change), swapped, ...rest.map((text) => OPPOSITE.get(text) ?? text)];
}

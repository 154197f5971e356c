// Sorts and filters the report's tables of trials.
for (const section of document.querySelectorAll(".trials")) {
  const body = section.querySelector("tbody");
  const heads = [...section.querySelectorAll("th")];
  const text = (row, at) => row.cells[at].textContent;

  heads.forEach((head, at) =>
    head.addEventListener("click", () => {
      const sign = head.ariaSort === "ascending" ? -1 : 1;
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.ariaSort = sign > 0 ? "ascending" : "descending";
      // Empty cells go last.
      const compare = (a, b) => !a - !b || sign * (isNaN(a - b) ? a.localeCompare(b) : a - b);
      body.append(...[...body.rows].sort((a, b) => compare(text(a, at), text(b, at))));
    }),
  );

  section.querySelector("input").addEventListener("input", ({ target }) => {
    const terms = target.value.toLowerCase().replace(/\s*=\s*/g, "=").split(/[\s,]+/).filter(Boolean);
    for (const row of body.rows) {
      const cells = heads.map((head, at) => `${head.textContent}=${text(row, at)}`.toLowerCase());
      const fits = (term) => cells.some((cell) => (/=./.test(term) ? cell === term : cell.includes(term)));
      row.hidden = !terms.every(fits);
    }
  });
}

// Filters the table of kernels. A kernel's name is in the first of its rows.
document.getElementById("find").addEventListener("input", ({ target }) => {
  let fits = true;
  for (const row of document.querySelectorAll("#kernels tbody tr")) {
    const name = row.querySelector("th")?.textContent.toLowerCase();
    if (name !== undefined) fits = name.includes(target.value.trim().toLowerCase());
    row.hidden = !fits;
  }
});

// A link to a folded study unfolds it.
addEventListener("hashchange", () => document.getElementById(location.hash.slice(1))?.setAttribute("open", ""));

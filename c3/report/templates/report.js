// Filters the rollout browser. Without scripts, every tree is listed.
const control = (id) => document.getElementById(id);
const holds = (element, text) => element.textContent.toLowerCase().includes(text);
const textsOf = (element) => [...element.querySelectorAll(".text, code, q")];

// A verdict passes if it has the status and a reward in the range. An error has no reward, so it is in no range.
function passes({ status, reward }) {
  const [least, most] = [control("least").valueAsNumber, control("most").valueAsNumber];
  const isInRange = reward === "" ? isNaN(least) && isNaN(most) : !(Number(reward) < least || Number(reward) > most);
  return isInRange && [status, ""].includes(control("status").value);
}

function filterTree(tree, wanted) {
  const leaves = [...tree.querySelectorAll(".node[data-status]")];
  const isInLeaf = (box) => box.closest(".node[data-status]");
  const found = wanted ? textsOf(tree).filter((box) => holds(box, wanted)) : [];
  const isFoundAbove = !wanted || found.some((box) => !isInLeaf(box)) || holds(tree.querySelector(".question b"), wanted);
  for (const leaf of leaves) {
    leaf.classList.toggle("faded", !(passes(leaf.dataset) && (isFoundAbove || found.some((box) => leaf.contains(box)))));
  }
  for (const thinking of tree.querySelectorAll(".thinking")) thinking.open = found.some((box) => thinking.contains(box));
  const source = control("source").value;
  const isUnfiltered = isFoundAbove && passes({ status: "", reward: "" });
  const hasLeaf = isUnfiltered || leaves.some((leaf) => !leaf.classList.contains("faded"));
  tree.hidden = !(hasLeaf && (!source || JSON.parse(tree.dataset.sources).includes(source)));
}

function filterTrees() {
  const wanted = control("search").value.toLowerCase();
  let total = 0;
  document.querySelectorAll(".shelf").forEach((shelf, index) => {
    shelf.hidden = !["all", String(index)].includes(control("shelf").value);
    if (shelf.hidden) return;
    for (const tree of shelf.querySelectorAll(".tree")) filterTree(tree, wanted);
    const count = shelf.querySelectorAll(".tree:not([hidden])").length;
    shelf.querySelector(".shown").textContent = count;
    shelf.hidden = count === 0;
    total += count;
  });
  control("nothing").hidden = total > 0;
}

if (control("shelf")) {
  document.querySelector(".controls").addEventListener("input", filterTrees);
  filterTrees();
}

const form = document.forms.filter;
function applyFilter() {
  const words = form.text.value.toLowerCase().split(/\s+/);
  const claims = [...document.querySelectorAll("article")];
  for (const claim of claims) {
    const text = claim.textContent.toLowerCase();
    claim.hidden = !(["", claim.dataset.status].includes(form.status.value) && words.every(word => text.includes(word)));
  }
  form.querySelector("output").value = `${claims.filter(claim => !claim.hidden).length} of ${claims.length}`;
}
form.hidden = false;
form.oninput = applyFilter;
form.onsubmit = () => false;
// A click on a link resets the filter, so that the target of the link is visible.
for (const link of document.links) link.onclick = () => { form.reset(); applyFilter(); };
applyFilter();

// A sign-in link has its token in the fragment, which is taken out of the history at once.

function useLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname);
  const field = document.getElementById("token");
  field.value = token;
  field.form.requestSubmit();
}

addEventListener("hashchange", useLink);
useLink();

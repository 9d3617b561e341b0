// A sign-in link has its token in the fragment, which is taken out of the history at once.

import { draftKeys } from "./drafts.js";

function useLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname);
  const field = document.getElementById("token");
  field.value = token;
  field.form.requestSubmit();
}

document.getElementById("kept").hidden = !draftKeys().length;
// After a wrong token this page answered a POST, and Back to it would give the browser's error.
history.replaceState(null, "");
addEventListener("hashchange", useLink);
useLink();

// Streamlit calls this on every rerun. A module is mounted again only when its data has changed.
export default function ({ data, parentElement }) {
  const state = (parentElement.rollbook ??= {});
  if (state.json !== data.json) {
    state.life?.abort();
    const life = new AbortController();
    Object.assign(state, { json: data.json, life });
    import(`${location.origin}/api/static/${data.module}.js`).then((module) => {
      if (life.signal.aborted) return;
      state.root?.remove();
      state.root = parentElement.appendChild(document.createElement("div"));
      state.root.className = "rb";
      module.mount(state.root, JSON.parse(data.json), life.signal);
    });
  }
  return () => {
    state.life.abort();
    state.json = null;
  };
}

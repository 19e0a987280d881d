export const mount = (root, { href }) => location.assign(href);

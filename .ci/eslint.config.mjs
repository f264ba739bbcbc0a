import { createRequire } from "node:module";

// The linter's packages live outside the checkout.
const require = createRequire(`${process.env.CI_CACHE}/`);

export default [require("@eslint/js").configs.recommended, { languageOptions: { globals: require("globals").browser } }];

const { configs } = require("@eslint/js");

// The type checker knows the browser's names, and finds those that are undefined.
module.exports = [configs.recommended, { rules: { "no-undef": "off" } }];

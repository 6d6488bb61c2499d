"use strict";

const { connect } = require("./client");
const { quotaName } = require("./quotas");

// Node finds the names for `import` by reading this statement, so it must keep this form.
module.exports = { connect, quotaName, ...require("./errors") };

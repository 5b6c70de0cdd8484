// Preloaded into the reference servers, which would otherwise listen on every interface.
const { Server } = require("node:net");

// The public `listen` would look a given host up first, and callers read the port before that has happened.
const listen = Server.prototype._listen2;
Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  listen.call(this, "127.0.0.1", port, 4, ...rest);
  console.error(`Confined to 127.0.0.1:${this.address().port}`);
};

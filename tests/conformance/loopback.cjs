// Preloaded into the suite's server, which would otherwise listen on every address.
const {Server} = require('node:net');
const {listen} = Server.prototype;
Server.prototype.listen = function (port) {
  return listen.call(this, port, '127.0.0.1');
};

// One blog, served by Apollo Server or by Yoga. `runs` counts the calls of each resolver, and the
// next `failures` calls of Query.post throw.
import {once} from 'node:events';
import http from 'node:http';
import {createRequire} from 'node:module';
import {resolve} from 'node:path';
import {freePort} from '../tools/processes.mjs';

const typeDefs = `
  type Post { id: ID!, likes: Int! }
  type Query { post(id: ID!): Post, posts: [Post!]! }
  type Mutation { like(id: ID!): Post!, add: Post! }`;

function makeBlog() {
  const posts = [1, 2].map(id => ({id, likes: 0}));
  const blog = {runs: {post: 0, posts: 0, like: 0, add: 0}, failures: 0};
  const counted = resolvers => Object.fromEntries(Object.entries(resolvers).map(
    ([name, resolver]) => [name, (_, args) => (blog.runs[name]++, resolver(args))]));
  blog.resolvers = {
    Query: counted({
      post({id}) {
        if (blog.failures > 0 && blog.failures--) throw new Error('the database hiccuped');
        return posts[id - 1];
      },
      posts: () => posts}),
    Mutation: counted({
      like: ({id}) => (posts[id - 1].likes++, posts[id - 1]),
      add: () => posts[posts.push({id: posts.length + 1, likes: 0}) - 1]})};
  return blog;
}

async function apollo() {
  const require = createRequire(resolve('build/graphql') + '/');
  const {ApolloServer} = require('@apollo/server');
  const {ApolloServerPluginCacheControl} = require('@apollo/server/plugin/cacheControl');
  const {startStandaloneServer} = require('@apollo/server/standalone');
  const blog = makeBlog(), port = await freePort();
  // With this it gives the responses to mutations a lifetime too.
  const plugins = [ApolloServerPluginCacheControl({defaultMaxAge: 600})];
  const server = new ApolloServer({typeDefs, resolvers: blog.resolvers, plugins, stopOnTerminationSignals: false});
  await startStandaloneServer(server, {listen: {host: '127.0.0.1', port}});
  return Object.assign(blog, {url: `http://127.0.0.1:${port}`, stop: () => server.stop()});
}

async function yoga() {
  const require = createRequire(resolve('build/yoga') + '/');
  const {createSchema, createYoga} = require('graphql-yoga');
  const {useAPQ} = require('@graphql-yoga/plugin-apq');
  const blog = makeBlog();
  const schema = createSchema({typeDefs, resolvers: blog.resolvers});
  const server = http.createServer(createYoga({schema, plugins: [useAPQ()], logging: false})).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return Object.assign(blog, {url: `http://127.0.0.1:${server.address().port}`, stop: () => server.close()});
}

export const servers = {'Apollo Server': apollo, Yoga: yoga};

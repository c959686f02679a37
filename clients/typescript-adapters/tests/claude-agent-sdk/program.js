// The stand-in as a program, for the example.
import { mailer, play } from "./stand-in.js";

const { stdin, stdout, argv: args, env } = process;
await play({ stdin, stdout, args, env }, mailer(env.MAILS));

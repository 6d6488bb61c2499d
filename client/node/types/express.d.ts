import type { IncomingMessage, ServerResponse } from "node:http";
import type { AllotError, Amount, Client, Demands, Dimensions, Limit } from "./index";

/** What one request reserves. */
export interface Call {
  quotas: Demands;
  dimensions?: Dimensions | undefined;
}

/** Its methods never reject. Each gives false if it failed, or if the hold was settled already. */
export interface RequestHold {
  readonly id: string;
  readonly limits: readonly Limit[];
  /** Aborts when the user disconnects, or the hold is lost or exceeded. Stop the work then. */
  readonly signal: AbortSignal;
  progress(...used: Amount[]): Promise<boolean>;
  commit(...used: Amount[]): Promise<boolean>;
  release(): Promise<boolean>;
}

export interface LimitOptions<Request, Response> {
  /** How long the hold outlives a dead process. It is extended while the response is open. By default 30,000. */
  ttl?: number | undefined;
  /** How long a request queues for room. By default 0. */
  wait?: number | undefined;
  /** How long the handler has to commit after a disconnect. By default 1,000. */
  grace?: number | undefined;
  /** Sends a refusal's body. The status and the headers are set already. */
  onRefusal?: ((error: AllotError, request: Request, response: Response) => unknown) | undefined;
  /** Hears of a call on a hold that failed. By default it goes to console.error. */
  onError?: ((error: unknown, request: Request) => unknown) | undefined;
}

/** Reserves what `describe` gives before the handler runs, and settles it afterwards. Null reserves nothing. */
export function limit<
  Request extends IncomingMessage = IncomingMessage,
  Response extends ServerResponse = ServerResponse,
>(
  client: Client,
  describe: (request: Request) => Call | null | Promise<Call | null>,
  options?: LimitOptions<Request, Response>,
): (request: Request, response: Response, next: (error?: unknown) => void) => void;

declare global {
  namespace Express {
    interface Request {
      /** Only behind Allot's middleware, and not where that reserved nothing. */
      hold: RequestHold;
    }
  }
}

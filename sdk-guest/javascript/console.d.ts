// The component's one import, as plugin.wit defines it.
declare module "weirlog:plugin/console@1.0.0" {
  export function log(line: string): void;
  export function panic(message: string, backtrace: string[]): never;
}

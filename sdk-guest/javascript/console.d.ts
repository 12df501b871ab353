// The types of plugin.wit's one import.
declare module "weirlog:plugin/console@1.0.0" {
  const host: {
    log(line: string): void;
    panic(message: string, backtrace: string[]): never;
  };
  export default host;
}

//! The macro that gives a crate the exports of a plugin.

/// Makes a type or a function the crate's plugin. Use it once, in a `cdylib` crate.
///
/// The kind is `partitioner`, `dedup`, `dead_letter`, `retention` or `compaction`. A type implements
/// that kind's trait and `serde::Deserialize`. A function has the signature of the trait's required
/// method without `self`, takes no config, and may name the fields that it reads:
///
/// ```
/// use weirlog_sdk::{Fields, Id, Record, Reject};
///
/// fn by_key<'a>(record: &Record<'a>) -> Result<Option<Id<'a>>, Reject> {
///     Ok(record.key.map(Id::from))
/// }
///
/// weirlog_sdk::export!(dedup: fn by_key, Fields::KEY);
/// ```
#[macro_export]
macro_rules! export {
    ($kind:ident: fn $function:path) => {
        $crate::export!($kind: fn $function, $crate::Fields::ALL);
    };
    ($kind:ident: fn $function:path, $fields:expr) => {
        const _: () = {
            struct __Function;

            impl<'de> $crate::__serde::Deserialize<'de> for __Function {
                fn deserialize<D: $crate::__serde::Deserializer<'de>>(
                    config: D,
                ) -> ::core::result::Result<Self, D::Error> {
                    <() as $crate::__serde::Deserialize>::deserialize(config).map(|()| Self)
                }
            }

            $crate::__implement!($kind, __Function, $function, $fields);
            $crate::export!($kind: __Function);
        };
    };
    (partitioner: $plugin:ty) => {
        $crate::__exports!(Partitioner, partitioner, $plugin);
    };
    (dedup: $plugin:ty) => {
        $crate::__exports!(Dedup, dedup, $plugin);
    };
    (dead_letter: $plugin:ty) => {
        $crate::__exports!(DeadLetter, dead_letter, $plugin);
    };
    (retention: $plugin:ty) => {
        $crate::__exports!(Retention, retention, $plugin);
    };
    (compaction: $plugin:ty) => {
        $crate::__exports!(Compaction, compaction, $plugin);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __implement {
    (partitioner, $plugin:ty, $function:path, $fields:expr) => {
        impl $crate::Partitioner for $plugin {
            fn fields(&self) -> $crate::Fields {
                $fields
            }

            fn place(
                &self,
                record: &$crate::Record<'_>,
                partitions: $crate::Partitions,
            ) -> ::core::result::Result<u32, $crate::Reject> {
                $function(record, partitions)
            }
        }
    };
    (dedup, $plugin:ty, $function:path, $fields:expr) => {
        impl $crate::Dedup for $plugin {
            fn fields(&self) -> $crate::Fields {
                $fields
            }

            fn id<'a>(
                &self,
                record: &$crate::Record<'a>,
            ) -> ::core::result::Result<::core::option::Option<$crate::Id<'a>>, $crate::Reject>
            {
                $function(record)
            }
        }
    };
    (dead_letter, $plugin:ty, $function:path, $fields:expr) => {
        impl $crate::DeadLetter for $plugin {
            fn fields(&self) -> $crate::Fields {
                $fields
            }

            fn check(
                &self,
                record: &$crate::Record<'_>,
            ) -> ::core::result::Result<$crate::Decision, $crate::Reject> {
                $function(record)
            }
        }
    };
    (retention, $plugin:ty, $function:path, $fields:expr) => {
        impl $crate::Retention for $plugin {
            fn start(&self, log: &$crate::Log<'_>) -> ::core::result::Result<i64, $crate::Reject> {
                $function(log)
            }
        }
    };
    (compaction, $plugin:ty, $function:path, $fields:expr) => {
        impl $crate::Compaction for $plugin {
            fn fields(&self) -> $crate::Fields {
                $fields
            }

            fn standing<'a>(
                &self,
                record: &$crate::Record<'a>,
            ) -> ::core::result::Result<$crate::Standing<'a>, $crate::Reject> {
                $function(record)
            }
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __exports {
    ($kind:ident, $adapter:ident, $plugin:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            #[unsafe(no_mangle)]
            extern "C" fn weirlog_v1_kind() -> u32 {
                $crate::Kind::$kind as u32
            }

            #[unsafe(no_mangle)]
            extern "C" fn weirlog_v1_buffer(size: usize) -> *mut u64 {
                $crate::guest::buffer(size)
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn weirlog_v1_configure(json: u32, length: u32, refusal: u32) -> i32 {
                let adapter = $crate::guest::$adapter::<$plugin>;
                // SAFETY: only the host calls this, and as the ABI says.
                unsafe { $crate::guest::configure(json, length, refusal, adapter) }
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn weirlog_v1_call(call: u32) {
                // SAFETY: only the host calls this, and as the ABI says.
                unsafe { $crate::guest::call(call) }
            }
        };

        // A native build checks the same bounds, and does not find the plugin unused.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn(&str) -> bool = |json| {
            $crate::configure::<$plugin>(json).map(|it| _ = &it as &dyn $crate::$kind).is_ok()
        };
    };
}

/// Makes a [`Driver`](crate::Driver) the component's export. Call it once, in the crate's root.
#[macro_export]
macro_rules! export_driver {
    ($driver:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::component::Exported<$driver>;
    $crate::bindings::export!(Exported with_types_in $crate::bindings);
        };

        // Natively nothing is exported, and this keeps the driver from being reported as unused.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn() -> $crate::Result<$driver> = <$driver as $crate::Driver>::new;
    };
}

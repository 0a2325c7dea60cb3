//! Enumerations that cross the kernel's boundary, where any bit pattern must be a valid value.

macro_rules! codes {
    ($(#[$about:meta])* $name:ident { $($(#[$meaning:meta])* $code:ident = $value:expr,)* }) => {
        $(#[$about])*
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
        pub struct $name(pub u8);

        impl $name {
            $($(#[$meaning])* pub const $code: Self = Self($value);)*
        }
    };
}
pub(crate) use codes;

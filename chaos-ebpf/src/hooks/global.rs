//! Functions that the verifier checks once, however many paths lead to a call.
//!
//! Each also has a stack frame of its own, which the hooks need: with the framing's, one chain
//! of calls has little of its 512 bytes to spare.

/// Defines `$name`, which takes references, over the global function `$symbol`. The verifier
/// takes that one's pointers to be nullable, and wants it to return a number.
macro_rules! global {
    (
        $(#[$about:meta])*
        $visible:vis fn $name:ident as $symbol:ident(
            $([$skb:ident])? $($argument:ident: $kind:ty),* $(; $($number:ident),*)?
        ) $body:block
    ) => {
        $(#[$about])*
        #[inline(always)]
        $visible fn $name(
            $($skb: *mut aya_ebpf::bindings::__sk_buff,)?
            $($argument: &mut $kind,)*
            $($($number: u32,)*)?
        ) {
            // SAFETY: the pointers are references.
            unsafe { $symbol($($skb,)? $($argument,)* $($($number,)*)?) };
        }

        // SAFETY: no other symbol has this name.
        #[unsafe(no_mangle)]
        #[inline(never)]
        unsafe extern "C" fn $symbol(
            $($skb: *mut aya_ebpf::bindings::__sk_buff,)?
            $($argument: *mut $kind,)*
            $($($number: u32,)*)?
        ) -> i32 {
            #[inline(always)]
            fn body(
                $($skb: *mut aya_ebpf::bindings::__sk_buff,)?
                $($argument: &mut $kind,)*
                $($($number: u32,)*)?
            ) -> Option<()> $body

            $(
                // SAFETY: the caller made it from a reference.
                let Some($argument) = (unsafe { $argument.as_mut() }) else { return 0 };
            )*
            body($($skb,)? $($argument,)* $($($number,)*)?).is_some().into()
        }
    };
}
pub(crate) use global;

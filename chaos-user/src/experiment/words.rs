//! Enums whose variants the file spells as words.

pub trait Word: Copy + 'static {
    const ALL: &[(Self, &str)];

    fn names() -> Vec<&'static str> {
        Self::ALL.iter().map(|&(_, name)| name).collect()
    }
}

/// Declares an enum with each variant's spelling, which the file and the stored formats share.
macro_rules! words {
    ($(#[$meta:meta])* pub enum $type:ident { $($(#[$own:meta])* $variant:ident = $name:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub enum $type { $($(#[$own])* #[serde(rename = $name)] $variant,)* }

        impl $type {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }

        impl $crate::experiment::words::Word for $type {
            const ALL: &[(Self, &str)] = &[$((Self::$variant, $name),)*];
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use words;

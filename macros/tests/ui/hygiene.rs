macro_rules! shifted {
    ($input:ident) => {
        #[kernsmith::op]
        fn shifted($input: i32) -> i32 {
            let x = 1;
            $input + x
        }
    };
}

shifted!(x);

fn main() {}

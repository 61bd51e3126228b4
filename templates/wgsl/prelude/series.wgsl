// Written by series.py. Each series is a Chebyshev fit of what its comment says.

const ERFC_CENTRE = 3.75;
const ERFC_LIMIT = 28.0;

// The bits of 2 / pi, after so many zeros.
const TWO_OVER_PI_ZEROS = 64;
var<private> two_over_pi = array<u32, 40>(
    0x00000000u, 0x00000000u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u,
    0xfe5163abu, 0xdebbc561u, 0xb7246e3au, 0x424dd2e0u, 0x06492eeau, 0x09d1921cu, 0xfe1deb1cu, 0xb129a73eu,
    0xe88235f5u, 0x2ebb4484u, 0xe99c7026u, 0xb45f7e41u, 0x3991d639u, 0x835339f4u, 0x9c845f8bu, 0xbdf9283bu,
    0x1ff897ffu, 0xde05980fu, 0xef2f118bu, 0x5a0a6d1fu, 0x6d367ecfu, 0x27cb09b7u, 0x4f463f66u, 0x9e5fea2du,
    0x7527bac7u, 0xebe5f17bu, 0x3d0739f7u, 0x8a5292eau, 0x6bfb5fb1u, 0x1f8d5d08u, 0x56033046u, 0xfc7b6babu,
);

// What rounding takes from each.
const LN_2_REST_f32 = f32(-1.90465421e-09);
const TWO_THIRDS_REST_f32 = f32(-1.98682155e-08);
const HALF_PI_REST_f32 = f32(-4.37113883e-08);
const HALF_PI_PARTS_f32 = vec3<f32>(1.57080078, -4.45451587e-06, 6.07710063e-11);

// (exp(x) - 1 - x) / x^2
fn exp_series_f32(x: f32) -> f32 {
    var sum = f32(0.000198989976);
    sum = sum * x + 0.00139341445;
    sum = sum * x + 0.00833330117;
    sum = sum * x + 0.0416664593;
    sum = sum * x + 0.166666672;
    sum = sum * x + 0.5;
    return sum;
}

// (2^x - 1) / x
fn exp2_series_f32(x: f32) -> f32 {
    var sum = f32(0.000154578549);
    sum = sum * x + 0.00133909832;
    sum = sum * x + 0.00961807091;
    sum = sum * x + 0.0555035695;
    sum = sum * x + 0.240226507;
    sum = sum * x + 0.693147182;
    return sum;
}

// ((2 atanh(s) - 2 s) / s^3 - 2 / 3) / x, where x = s^2
fn log_series_f32(x: f32) -> f32 {
    var sum = f32(0.191224307);
    sum = sum * x + 0.222046897;
    sum = sum * x + 0.285715312;
    sum = sum * x + 0.400000006;
    return sum;
}

// (sin(s) - s) / s^3, where x = s^2
fn sin_series_f32(x: f32) -> f32 {
    var sum = f32(2.72483658e-06);
    sum = sum * x - 0.000198400739;
    sum = sum * x + 0.00833333191;
    sum = sum * x - 0.166666672;
    return sum;
}

// (cos(s) - 1 + x / 2) / x^2, where x = s^2
fn cos_series_f32(x: f32) -> f32 {
    var sum = f32(2.45466545e-05);
    sum = sum * x - 0.00138882967;
    sum = sum * x + 0.0416666642;
    return sum;
}

// (asin(s) - s) / s^3, where x = s^2
fn asin_series_f32(x: f32) -> f32 {
    var sum = f32(0.0336908475);
    sum = sum * x + 0.0171492379;
    sum = sum * x + 0.0311006624;
    sum = sum * x + 0.0445994027;
    sum = sum * x + 0.0750009418;
    sum = sum * x + 0.166666657;
    return sum;
}

// (atan(s) - s) / s^3, where x = s^2
fn atan_series_f32(x: f32) -> f32 {
    var sum = f32(0.00148869189);
    sum = sum * x - 0.00914462935;
    sum = sum * x + 0.0263050012;
    sum = sum * x - 0.0489605144;
    sum = sum * x + 0.0703191459;
    sum = sum * x - 0.089318268;
    sum = sum * x + 0.110882618;
    sum = sum * x - 0.142840043;
    sum = sum * x + 0.199999496;
    sum = sum * x - 0.333333343;
    return sum;
}

// (sinh(s) - s) / s^3, where x = s^2
fn sinh_series_f32(x: f32) -> f32 {
    var sum = f32(2.80628024e-06);
    sum = sum * x + 0.000198381022;
    sum = sum * x + 0.00833333936;
    sum = sum * x + 0.166666672;
    return sum;
}

// (tanh(s) - s) / s^3, where x = s^2
fn tanh_series_f32(x: f32) -> f32 {
    var sum = f32(0.00229180953);
    sum = sum * x - 0.00834311917;
    sum = sum * x + 0.0217686668;
    sum = sum * x - 0.0539592281;
    sum = sum * x + 0.133333027;
    sum = sum * x - 0.333333343;
    return sum;
}

// erf(s) / s - 1, where x = s^2
fn erf_series_f32(x: f32) -> f32 {
    var sum = f32(7.87587487e-05);
    sum = sum * x - 0.00080168643;
    sum = sum * x + 0.00518908724;
    sum = sum * x - 0.0268542115;
    sum = sum * x + 0.112835944;
    sum = sum * x - 0.37612626;
    sum = sum * x + 0.128379166;
    return sum;
}

// (1 + 2 s) exp(s^2) erfc(s) - 1, where x = (s - ERFC_CENTRE) / (s + ERFC_CENTRE)
fn erfc_series_f32(x: f32) -> f32 {
    var sum = f32(-0.000253048463);
    sum = sum * x + 0.000364878535;
    sum = sum * x + 0.00173180725;
    sum = sum * x - 0.00978947151;
    sum = sum * x + 0.0283693708;
    sum = sum * x - 0.0586809404;
    sum = sum * x + 0.0923033655;
    sum = sum * x - 0.108805597;
    sum = sum * x + 0.0822767839;
    sum = sum * x + 0.00358549808;
    sum = sum * x - 0.140240595;
    sum = sum * x + 0.237512633;
    return sum;
}

// What rounding takes from each.
const LN_2_REST_f64 = f64(2.3190468138462996e-17);
const TWO_THIRDS_REST_f64 = f64(3.700743415417188e-17);
const HALF_PI_REST_f64 = f64(6.123233995736766e-17);
const HALF_PI_PARTS_f64 = vec3<f64>(1.5707963267948344, 6.223372171896261e-14, 3.5215598651832e-27);

// (exp(x) - 1 - x) / x^2
fn exp_series_f64(x: f64) -> f64 {
    var sum = f64(2.092395348898085e-09);
    sum = sum * x + 2.510580052394995e-08;
    sum = sum * x + 2.755724845260829e-07;
    sum = sum * x + 2.7557253989951483e-06;
    sum = sum * x + 2.480158734919055e-05;
    sum = sum * x + 0.0001984126987593899;
    sum = sum * x + 0.001388888888887485;
    sum = sum * x + 0.008333333333325813;
    sum = sum * x + 0.04166666666666668;
    sum = sum * x + 0.1666666666666667;
    sum = sum * x + 0.5;
    return sum;
}

// (2^x - 1) / x
fn exp2_series_f64(x: f64) -> f64 {
    var sum = f64(4.4563950499613075e-10);
    sum = sum * x + 7.072621947844952e-09;
    sum = sum * x + 1.0178054372957653e-07;
    sum = sum * x + 1.3215442407572165e-06;
    sum = sum * x + 1.5252733845535516e-05;
    sum = sum * x + 0.00015403530442032522;
    sum = sum * x + 0.0013333558146404675;
    sum = sum * x + 0.009618129107606711;
    sum = sum * x + 0.055504108664821625;
    sum = sum * x + 0.24022650695910097;
    sum = sum * x + 0.6931471805599453;
    return sum;
}

// ((2 atanh(s) - 2 s) / s^3 - 2 / 3) / x, where x = s^2
fn log_series_f64(x: f64) -> f64 {
    var sum = f64(0.11725771221811145);
    sum = sum * x + 0.11705988156500907;
    sum = sum * x + 0.13334813971292003;
    sum = sum * x + 0.15384594791762352;
    sum = sum * x + 0.1818181833699257;
    sum = sum * x + 0.2222222222164882;
    sum = sum * x + 0.2857142857142938;
    sum = sum * x + 0.4;
    return sum;
}

// (sin(s) - s) / s^3, where x = s^2
fn sin_series_f64(x: f64) -> f64 {
    var sum = f64(1.5917412836707387e-10);
    sum = sum * x - 2.5051121875169608e-08;
    sum = sum * x + 2.755731605459391e-06;
    sum = sum * x - 0.0001984126983666588;
    sum = sum * x + 0.008333333333330887;
    sum = sum * x - 0.16666666666666666;
    return sum;
}

// (cos(s) - 1 + x / 2) / x^2, where x = s^2
fn cos_series_f64(x: f64) -> f64 {
    var sum = f64(-1.138218421447753e-11);
    sum = sum * x + 2.0876140031390975e-09;
    sum = sum * x - 2.755731724172776e-07;
    sum = sum * x + 2.48015872987077e-05;
    sum = sum * x - 0.0013888888888887359;
    sum = sum * x + 0.041666666666666664;
    return sum;
}

// (asin(s) - s) / s^3, where x = s^2
fn asin_series_f64(x: f64) -> f64 {
    var sum = f64(0.028757851367421566);
    sum = sum * x - 0.014851887071247204;
    sum = sum * x + 0.01740087944269402;
    sum = sum * x + 0.005457506718640358;
    sum = sum * x + 0.01032281435018578;
    sum = sum * x + 0.011479177415184906;
    sum = sum * x + 0.013971212973552933;
    sum = sum * x + 0.017352392720869973;
    sum = sum * x + 0.02237217294214989;
    sum = sum * x + 0.030381944138531247;
    sum = sum * x + 0.04464285714635543;
    sum = sum * x + 0.07499999999998433;
    sum = sum * x + 0.16666666666666669;
    return sum;
}

// (atan(s) - s) / s^3, where x = s^2
fn atan_series_f64(x: f64) -> f64 {
    var sum = f64(-1.1832505417555692e-05);
    sum = sum * x + 0.0001368724853148122;
    sum = sum * x - 0.0007518472526973822;
    sum = sum * x + 0.002622977891906089;
    sum = sum * x - 0.006575683344151699;
    sum = sum * x + 0.012756172907694298;
    sum = sum * x - 0.020238706986393514;
    sum = sum * x + 0.027567942297344678;
    sum = sum * x - 0.033750132001619734;
    sum = sum * x + 0.03872640214042632;
    sum = sum * x - 0.04308119655330471;
    sum = sum * x + 0.04752086773576656;
    sum = sum * x - 0.05261265735709454;
    sum = sum * x + 0.05882074956371294;
    sum = sum * x - 0.06666636435777692;
    sum = sum * x + 0.07692305354678655;
    sum = sum * x - 0.09090908969557403;
    sum = sum * x + 0.11111111107234799;
    sum = sum * x - 0.14285714285648404;
    sum = sum * x + 0.19999999999999554;
    sum = sum * x - 0.3333333333333333;
    return sum;
}

// (sinh(s) - s) / s^3, where x = s^2
fn sinh_series_f64(x: f64) -> f64 {
    var sum = f64(7.746178593018827e-13);
    sum = sum * x + 1.6057679623801638e-10;
    sum = sum * x + 2.5052117695907823e-08;
    sum = sum * x + 2.7557319191381816e-06;
    sum = sum * x + 0.00019841269841324198;
    sum = sum * x + 0.008333333333333299;
    sum = sum * x + 0.16666666666666666;
    return sum;
}

// (tanh(s) - s) / s^3, where x = s^2
fn tanh_series_f64(x: f64) -> f64 {
    var sum = f64(6.479872918951109e-06);
    sum = sum * x - 3.1190227437815513e-05;
    sum = sum * x + 9.256153036516744e-05;
    sum = sum * x - 0.00023758584039791723;
    sum = sum * x + 0.0005896591704308033;
    sum = sum * x - 0.00145577511739838;
    sum = sum * x + 0.003592121713787555;
    sum = sum * x - 0.008863235100297065;
    sum = sum * x + 0.021869488518873555;
    sum = sum * x - 0.05396825396789384;
    sum = sum * x + 0.1333333333333304;
    sum = sum * x - 0.3333333333333333;
    return sum;
}

// erf(s) / s - 1, where x = s^2
fn erf_series_f64(x: f64) -> f64 {
    var sum = f64(-7.795898827002142e-10);
    sum = sum * x + 1.3720064546777686e-08;
    sum = sum * x - 1.6208483801871705e-07;
    sum = sum * x + 1.6447424703317362e-06;
    sum = sum * x - 1.492473690741966e-05;
    sum = sum * x + 0.00012055294904839707;
    sum = sum * x - 0.0008548325975389692;
    sum = sum * x + 0.0052239776071164225;
    sum = sum * x - 0.02686617064323777;
    sum = sum * x + 0.11283791670945006;
    sum = sum * x - 0.37612638903183543;
    sum = sum * x + 0.12837916709551256;
    return sum;
}

// (1 + 2 s) exp(s^2) erfc(s) - 1, where x = (s - ERFC_CENTRE) / (s + ERFC_CENTRE)
fn erfc_series_f64(x: f64) -> f64 {
    var sum = f64(-2.8191256630864024e-09);
    sum = sum * x + 2.4650884795239513e-08;
    sum = sum * x + 2.2156361551057867e-08;
    sum = sum * x - 2.405381553661818e-07;
    sum = sum * x - 5.658053403353585e-08;
    sum = sum * x + 1.7380461262457937e-06;
    sum = sum * x - 9.7368428239226e-07;
    sum = sum * x - 1.1437767278950732e-05;
    sum = sum * x + 2.2384180644872092e-05;
    sum = sum * x + 5.164717365417525e-05;
    sum = sum * x - 0.0002901540353336165;
    sum = sum * x + 0.0002937140375272005;
    sum = sum * x + 0.0017556258398018613;
    sum = sum * x - 0.009746579602513314;
    sum = sum * x + 0.028362277420937457;
    sum = sum * x - 0.05869339858656682;
    sum = sum * x + 0.09230432116022246;
    sum = sum * x - 0.1088039301418558;
    sum = sum * x + 0.08227673849015059;
    sum = sum * x + 0.0035854154854658496;
    sum = sum * x - 0.14024059858554702;
    sum = sum * x + 0.2375126308378276;
    return sum;
}
